<?php
// Usage: php known_php.php SECONDS WORK..., or as a page with ?work=WORK. Tests find lines by "@".

function spin() {
    for ($i = $sum = 0; $i < 20000; $i++) $sum += $i % 7; // @ spin
    return $sum;
}

class Cart {
    function total() {
        return self::price(); // @ total
    }

    static function price() {
        $each = function () {
            return spin(); // @ closure
        };
        return array_map($each, [1, 2]); // @ price
    }
}

function chain() { (new Cart)->total(); } // @ chain

function produce() { yield spin(); }
function generator() { foreach (produce() as $sum); }

function in_fiber() { for ($i = 0; $i < 10; $i++) spin(); }
function fiber() { (new Fiber('in_fiber'))->start(); }

function descend($depth) {
    if ($depth) return descend($depth - 1) + 1;
    for ($i = 0; $i < 50; $i++) spin();
}
function deep() { descend(600); }
function too_deep() { descend(6000); }

// The code of each file is freed after it has run, and the other's takes its place. Their names
// have the same hash.
function in_Ez() { spin(); }
function in_FY() { spin(); }
function reuse() {
    foreach (['Ez', 'FY'] as $name) {
        if (!file_exists("$name.php")) file_put_contents("$name.php", "<?php in_$name();");
        include "$name.php";
    }
}

function nap() { usleep(20000); }
function wait() {
    echo "waiting\n";
    fgets(STDIN);
}

function wait_deep($depth = 6000) { $depth ? wait_deep($depth - 1) : wait(); }

function cpu_time() {
    $usage = getrusage();
    return $usage['ru_utime.tv_sec'] + $usage['ru_utime.tv_usec'] / 1e6;
}

function repeat($work, $seconds) {
    $clock = $work == 'nap' ? fn() => microtime(true) : 'cpu_time';
    $end = $clock() + $seconds;
    do $work(); while ($clock() < $end);
}

foreach (isset($_GET['work']) ? [$_GET['work']] : array_slice($argv, 2) as $work)
    repeat($work, $argv[1] ?? 0.02);
