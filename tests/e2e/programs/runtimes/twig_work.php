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
if (isset($argv[2]))
    file_put_contents($argv[2], $profiler->getLog()->formatCollapsed());
