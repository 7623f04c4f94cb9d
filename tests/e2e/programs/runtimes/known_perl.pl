# Perl whose stacks are known. Usage: known_perl.pl SECONDS SCENE...
# A comment "@ name" marks a line that tests refer to.
use strict;
use warnings;
no warnings 'recursion';
use utf8;
use List::Util ();
use Time::HiRes qw(clock_gettime CLOCK_THREAD_CPUTIME_ID);

my ($seconds, @scenes) = @ARGV;

sub spin {
    my $rounds = 20000; 1 while $rounds--; return 0;    # @ spin
}

sub repeat {
    my ($work) = @_;
    my $end = clock_gettime(CLOCK_THREAD_CPUTIME_ID) + $seconds;
    until (clock_gettime(CLOCK_THREAD_CPUTIME_ID) > $end) {
        my $result = $work->();    # @ repeat
    }
}

package Cart {
    use overload '+' => \&add;

    sub total {
        for my $item (1) {
            my $price = eval { $_[0]->price };    # @ total
        }
    }

    sub price {
        my sub rounded { main::spin() }    # @ rounded
        return List::Util::first { rounded() } 1, 2;    # @ price
    }

    sub add { main::spin() }    # @ add
    sub TIESCALAR { bless [] }

    # Perl starts another loop at the eval, which runs the rest of the sub.
    sub FETCH {
        eval { 1 };
        main::spin();    # @ fetch
    }
    sub DESTROY { main::spin() if @{ $_[0] } }    # @ destroy
}

my $cart = bless [], 'Cart';
tie my $tied, 'Cart';

sub chain      { $cart->total }                                      # @ chain
sub overloaded { $cart + 1 }                                         # @ overloaded
sub fetched    { my $value = $tied }                                 # @ fetched
sub destroyed  { my $doomed = bless [1], 'Cart'; undef $doomed; 0 }    # @ destroyed
sub sorted     { my @sorted = sort { spin() } 1, 2 }                 # @ sorted
sub matched    { 'a' =~ /a(?{ spin() })/ }                           # @ matched
sub evaluated  { eval "#line 7 text\nspin()" }                       # @ evaluated
sub unicode    { größe() }                                           # @ unicode
sub größe      { 函数() }                                            # @ größe
sub 函数       { spin() }                                            # @ 函数
sub descend    { $_[0] ? descend($_[0] - 1) : spin() }               # @ descend
sub deep       { descend(500) }                                      # @ deep
sub too_deep   { descend(3000) }

sub signalled {
    local $SIG{USR1} = \&函数;
    kill USR1 => $$;    # @ signalled
}

sub deferred {
    eval "#line 7 text\nuse feature 'defer'; no warnings; { defer { spin() } 1 } 1";    # @ deferred
}

sub required {
    local @INC = sub { \"#line 3 $_[1]\nBEGIN { @{[$_[1] eq 'Outer.pm' ? 'require Inner' : '::spin()']} } 1" };
    delete @INC{qw(Outer.pm Inner.pm)};
    require Outer;    # @ required
}

# These are compiled and freed in turn, and so take each other's memory.
sub in_Ez { $_[0]->() }
sub in_FY { $_[0]->() }

sub reuse {
    for my $name (qw(Ez FY)) {
        my $sub = eval "#line 1 $name.pl\npackage $name; sub $name { 1 for 1 .. 3000 } \\&$name";
        main->can("in_$name")->($sub);
        delete $main::{"${name}::"};
    }
}

# Nearly all of the time goes into entering and leaving subs of two files.
eval <<'END' or die $@;
#line 100 far.pl
sub far_leaf { 0 }
sub far_jump { goto &near_leaf }
sub far_die { my @large = (1) x 20; die "\n" }
1
END
sub near_leaf { 0 }
sub near_pass { my @large = (1) x 20; far_die() }
sub brief { far_leaf(), far_jump(), eval { near_pass() } for 1 .. 100 }

# Its sort and its pattern leave contexts behind where the tied variable's method gets one.
sub Brisk::TIESCALAR { bless [], 'Brisk' }
sub Brisk::FETCH     { 0 }
tie my $brisk, 'Brisk';
sub brisk_fetch { my $value = $brisk }
sub brisk { (my @sorted = sort { 1 - $a } 1, 2), brisk_fetch(), 'a' =~ /a(?{ 1 })/, brisk_fetch() for 1 .. 100 }

sub nap { select undef, undef, undef, 0.001; spin() }

my %once = (
    forked => sub {
        my $child = fork // die;
        repeat(\&in_child), exit unless $child;
        waitpid $child, 0;
    },
    threads => sub {
        require threads;
        $_->join for map { threads->create(\&repeat, $_) } \&in_first, \&in_second;
    },
    wait => sub { $| = 1; print "\n"; <STDIN> },
);
sub in_child  { spin() }
sub in_first  { spin() }
sub in_second { spin() }

# For embedded_perl.c.
sub hosted      { repeat(\&through_xs) }
sub through_xs  { Host::call(\&called_back) }
sub called_back { Host::call_method('Host', \&relayed) }
sub relayed     { Host::call(\&near_leaf) for 1 .. 3000; spin() }

for my $scene (@scenes) {
    $once{$scene} ? $once{$scene}->() : repeat(main->can($scene));    # @ main
}
