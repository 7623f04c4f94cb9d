// For each line of input: handles some JSON documents, and answers with a line.
using System;
using System.Linq;
using System.Text.Json;
using System.Text.RegularExpressions;

var digit = new Regex(@"\d", RegexOptions.Compiled);

string Render(int count) =>
    JsonSerializer.Serialize(Enumerable.Range(0, count).Select(id => new Item(id, $"item{id}")));

int Handle(string text) => JsonSerializer.Deserialize<Item[]>(text)
    .Select(item => digit.Replace(item.Name, "x$&")).Order().Distinct().Count();

while (Console.ReadLine() is { } line)
    Console.WriteLine(Enumerable.Range(0, int.Parse(line)).Sum(_ => Handle(Render(2000))));

record Item(int Id, string Name);
