// Calls two instances of an inlined generic function, 11 times in all.
mod store {
    use std::sync::atomic::{AtomicU64, Ordering};

    pub static KEPT: AtomicU64 = AtomicU64::new(0);

    #[inline(always)]
    pub fn keep<T: Into<u64>>(value: T) {
        KEPT.fetch_add(value.into(), Ordering::SeqCst);
    }
}

fn main() {
    store::keep(3u8);
    for round in 0..9 + std::env::args().count() as u32 {
        store::keep(round);
        std::thread::yield_now();
    }
    println!("{:?}", store::KEPT);
}
