<?php
// Usage: php twig_work.php SECONDS [FOLDED]. Twig compiles and renders templates. With FOLDED,
// Excimer profiles that too.
require 'Twig/autoload.php';

if (isset($argv[2])) {
    $profiler = new ExcimerProfiler;
    $profiler->setEventType(EXCIMER_CPU);
    $profiler->setPeriod(0.001);
    $profiler->start();
}
$row = '{% for item in items %}<li>{{ item.name|upper }} {{ item.price|number_format(2) }}'
    . '{% if loop.last %}.{% endif %}</li>{% endfor %}';
$items = array_map(fn($i) => ['name' => "item <$i>", 'price' => $i / 7], range(1, 100));
$twig = new Twig\Environment(new Twig\Loader\ArrayLoader);
for ($i = 0, $end = microtime(true) + $argv[1]; microtime(true) < $end; $i++)
    $twig->createTemplate(str_repeat($row, 4) . $i)->render(['items' => $items]);

// Excimer waits for PHP's next check for interrupts. One is at each function's entry, so a sample
// there stands for time that the caller has spent.
function is_entry($frame) {
    $name = $frame['function'] ?? '';
    return !isset($frame['class']) && function_exists($name)
        && (new ReflectionFunction($name))->getStartLine() == $frame['line'];
}

function name_of($frame) {
    return (isset($frame['class']) ? "$frame[class]::" : '') . ($frame['function'] ?? '');
}

if (isset($argv[2])) {
    $profiler->stop();
    $folded = '';
    foreach ($profiler->getLog() as $sample) {
        $frames = $sample->getTrace();
        $names = array_map('name_of', array_slice($frames, is_entry($frames[0]) ? 1 : 0));
        $folded .= implode(';', $names) . " {$sample->getEventCount()}\n";
    }
    file_put_contents($argv[2], $folded);
}
