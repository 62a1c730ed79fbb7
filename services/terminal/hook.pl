# Run by an agent's CLI at each hook: hands the payload to the terminal service, or spools it, and
# prints whatever the service answers.
# Perl with no modules starts in a fifth of curl's time, and comes with Debian, Ubuntu and macOS.
# It always exits 0 within a second, so that it never fails or stalls the agent.
my ($path, $spool, $launch) = @ENV{qw(BACKLINE_HOOK_SOCKET BACKLINE_HOOK_SPOOL BACKLINE_LAUNCH)};
exit 0 unless $launch;
binmode STDIN;
my $payload = do { local $/; <STDIN> };
my $name = time . "-$$-" . int rand 1e9;

$SIG{PIPE} = 'IGNORE';
$SIG{ALRM} = sub { die };
alarm 1;
my $taken;
eval {
    my $address = $^O eq 'linux' ? pack('S Z108', 1, $path) : pack('C C Z104', 106, 1, $path);
    socket(my $socket, 1, 1, 0) or die;    # AF_UNIX, SOCK_STREAM
    connect($socket, $address) or die;
    binmode $socket;
    select $socket;
    $| = 1;
    print "$launch $name ", length $payload, "\n$payload" or die;
    <$socket> eq "ok\n" or die;
    $taken = 1;
    my $answer = do { local $/; <$socket> };
    alarm 0;
    binmode STDOUT;
    length $answer and print STDOUT $answer and close STDOUT and print "printed\n";
};
alarm 0;
exit 0 if $taken;

umask 077;
if (open my $file, '>:raw', "$spool/.$name") {
    print $file $payload;
    close $file and rename "$spool/.$name", "$spool/$name";
}
exit 0;
