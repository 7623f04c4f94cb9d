# RDoc documents a part of the standard library. Usage: rdoc_work.rb OUT_FOLDER [FOLDED_FILE]
# With a file, stackprof watches, and its stacks are written there.
require "rdoc/rdoc"

def document
  sources = %w[net optparse.rb uri].map { File.join(RbConfig::CONFIG["rubylibdir"], _1) }
  RDoc::RDoc.new.document(["--quiet", "--force-output", "--op", ARGV[0], *sources])
end

if ARGV[1]
  require "stackprof"
  profile = StackProf.run(mode: :wall, interval: 1100, raw: true) { document }
  raw = profile[:raw]
  File.open(ARGV[1], "w") do |file|
    until raw.empty?
      names = raw.shift(raw.shift).map { profile[:frames][_1][:name] }
      file.puts "#{names.join(';')} #{raw.shift}"
    end
  end
else
  document
end
