# Call chains that the tests know. Usage: known_ruby.rb SECONDS WORK...
require "zlib"

def spin(count = 20_000)
  while (count -= 1) > 0 do end # @ spin
end

module Shop
  module Taxed
    def taxed
      total # @ taxed
    end
  end

  class Cart
    @before_its_methods = "a string that is not its name"
    include Taxed

    def total
      "item" =~ /item/
      [1].each_with_index do
        self + 1 # @ block
      end
    end

    define_method(:+) do |_other|
      tap { Cart.price } # @ plus
    end

    def self.price
      raise "no price"
    rescue RuntimeError
      spin # @ price
    end
  end
end

def chain
  Shop::Cart.new.taxed # @ chain
end

# Line N of this calls spin if its argument is N.
LONG_LINES = [3, 40, 170, 400].freeze
eval("def long(n)\n#{(2..400).map { "spin(200_000) if n == #{_1}\n" }.join}end", nil, "long.rb")
LONG_LINES.each { |line| eval("def to_line_#{line} = long(#{line})") }

def lines = LONG_LINES.each { send("to_line_#{_1}") }

def in_thread = spin(500_000)
def threads = Array.new(2) { Thread.new { in_thread } }.each(&:join)

# Each level takes about a KiB of the native stack.
def nest(levels) = levels.zero? ? spin(2_000_000) : [1].cycle(1) { nest(levels - 1) }
def deep_thread = Thread.new { nest(100) }.join

def in_ractor = spin(500_000)

def ractors
  Array.new(2) { Ractor.new { in_ractor } }.each { _1.respond_to?(:take) ? _1.take : _1.join }
end

def in_fiber = loop { Fiber.yield(spin(300)) }
def resumer = spin(300)

def fibers
  $fiber ||= Fiber.new { in_fiber }
  100.times { [$fiber.resume, resumer] }
end

def descend(levels) = levels.zero? ? spin(500_000) : descend(levels - 1)
def deep = descend(600)
def too_deep = descend(5000)

# Tiny methods take turns in the same frame.
def left_leaf(number) = number + 1
def right_leaf(number) = (first = second = third = number; first + second + third)
def left = left_leaf(1)
def right = right_leaf(2)
def turns = 1000.times { left; right; left; right; left; right; left; right }

# Another thread is busy without the interpreter's lock while this one collects.
TEXT = Random.new(1).bytes(2_000_000)
def compress = Zlib::Deflate.deflate(TEXT)

def collect
  compressing = Thread.new { compress }
  Thread.pass until compressing.status != "run"
  finish = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) + 0.05
  GC.start while Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < finish
  compressing.join
end

# Code is freed and moved, and other code takes its place.
def reuse
  %w[Ez FY Ez FY FY Ez].each do |name|
    eval(<<~RUBY, nil, "#{name}.rb")
      class #{name}
        def run_#{name} = 1.then { spin }
      end
      def in_#{name} = 1.then { #{name}.new.run_#{name} }
    RUBY
    repeat(0.012, "in_#{name}")
    Object.send(:remove_const, name)
    Object.send(:remove_method, "in_#{name}")
    ($turn = !$turn) ? GC.compact : GC.start
  end
end

def nap = sleep(0.02)

def wait
  puts "waiting"
  $stdout.flush
  $stdin.gets
end

def workers
  4.times { fork { repeat(0.05, "chain") } }
  Process.waitall
end

# As in a web framework, many different methods lead to the work.
150.times do |i|
  eval("def layer_#{i}_of_a_framework = layer_#{i + 1}_of_a_framework", nil, "#{'gems/' * 20}#{i}")
end
def layer_150_of_a_framework = chain

# The workers stay until the input ends.
def many_workers
  wait
  200.times do
    done, tell = IO.pipe
    fork do
      repeat(0.02, "layer_0_of_a_framework")
      tell.close
      exit!($stdin.read.size)
    end
    tell.close
    done.read
  end
  wait
end

def repeat(seconds, work)
  clock = work == "nap" ? Process::CLOCK_MONOTONIC : Process::CLOCK_PROCESS_CPUTIME_ID
  finish = Process.clock_gettime(clock) + seconds
  begin
    __send__(work)
  end while Process.clock_gettime(clock) < finish && !work.end_with?("workers")
end

seconds = Float(ARGV.shift)
repeat(seconds, ARGV.shift) until ARGV.empty?
