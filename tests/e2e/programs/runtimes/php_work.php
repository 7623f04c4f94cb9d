<?php
// Usage: php php_work.php WORK [SECONDS]

function fibonacci($n) { return $n < 2 ? $n : fibonacci($n - 1) + fibonacci($n - 2); }

function calls() { fibonacci(24); }

function helpers() {
    $table = [];
    for ($i = 0; $i < 20000; $i++)
        $table["key$i"] = strlen(md5("$i")) + floor($i / 7);
}

// The types keep changing, so traces keep leaving through their exits.
function exits() {
    $values = [1, 2.5, "3", true, null, 7, "8.5", false];
    for ($i = $sum = 0; $i < 50000; $i++)
        $sum += $values[$i * $i % 11 % 8] * $values[$i % 7];
}

function callbacks() {
    $values = range(0, 300);
    usort($values, fn($a, $b) => fibonacci(8 + $a % 3) <=> fibonacci(8 + $b % 3));
}

function numbers() {
    for ($i = 0; $i < 2000; $i++)
        yield fibonacci(6);
}

function generators() { foreach (numbers() as $number); }

// A stub assigns to a property without a type.
class Box {
    public $content;

    function fill($content) {
        for ($i = 0; $i < 20000; $i++)
            $this->content = $content;
    }
}

function assignments() { (new Box)->fill(range(0, 3)); }

function patterns() { preg_match('/(a|b)+\d|c$/', str_repeat('ab', 200) . '-1'); }

function cpu_time() {
    $usage = getrusage();
    return $usage['ru_utime.tv_sec'] + $usage['ru_utime.tv_usec'] / 1e6;
}

for ($end = cpu_time() + ($argv[2] ?? 0.3); cpu_time() < $end;)
    $argv[1]();
usleep(700000); // until the stubs have been read, however busy the host is
