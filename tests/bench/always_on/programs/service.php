<?php
// For each line of input: handles some JSON documents, and answers with a line.

function render(int $count): string
{
    $item = fn(int $id) => ['id' => $id, 'name' => "item$id", 'tags' => ['a', 'b']];
    return json_encode(array_map($item, range(1, $count)));
}

function handle(string $text): int
{
    preg_match_all('/item\d+/', $text, $matches);
    usort($matches[0], fn(string $a, string $b) => strcmp(strrev($a), strrev($b)));
    return count($matches[0]) + count(json_decode($text, true));
}

while (($line = fgets(STDIN)) !== false) {
    $total = 0;
    for ($i = 0; $i < (int) $line; $i++) {
        $total += handle(render(1000));
    }
    echo "$total\n";
}
