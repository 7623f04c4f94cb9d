// Generic and inlined Rust.
use std::collections::BTreeMap;

struct Tally<K>(BTreeMap<K, usize>);

impl<K: Ord> Tally<K> {
    #[inline(never)]
    fn add(&mut self, key: K) {
        *self.0.entry(key).or_insert(0) += 1;
    }
}

fn main() {
    let mut tally = Tally(BTreeMap::new());
    std::env::args().for_each(|argument| tally.add(argument));
    println!("{:?}", tally.0);
}
