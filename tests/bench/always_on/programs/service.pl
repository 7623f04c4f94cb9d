# For each line of input: handles some JSON documents, and answers with a line.
use strict;
use warnings;
use JSON::PP;

my $json = JSON::PP->new;

sub render {
    return $json->encode([map { { id => $_, name => "item$_", tags => ['a', 'b'] } } 1 .. $_[0]]);
}

sub handle {
    my ($text) = @_;
    my @names = sort { reverse($a) cmp reverse($b) } $text =~ /item\d+/g;
    return @names + @{ $json->decode($text) };
}

$| = 1;
while (my $line = <STDIN>) {
    my $total = 0;
    $total += handle(render(25)) for 1 .. $line;
    print "$total\n";
}
