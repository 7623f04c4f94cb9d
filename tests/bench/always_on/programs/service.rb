# For each line of input: handles some JSON documents, and answers with a line.
require "json"
require "zlib"

def render(count)
  JSON.generate(Array.new(count) { |i| { id: i, name: "item#{i}", tags: %w[a b] } })
end

def handle(text)
  names = text.scan(/item\d+/).sort_by(&:reverse)
  names.size + JSON.parse(Zlib.inflate(Zlib.deflate(text))).size
end

$stdout.sync = true
$stdin.each_line { |line| puts Array.new(Integer(line)) { handle(render(500)) }.sum }
