# Run by an agent's CLI at each hook: hands the payload to the terminal service, or spools it, and
# prints whatever the service answers. It enforces standing rules by itself, from the files that guidance.py describes.
# Perl with no modules starts in a fifth of curl's time, and comes with Debian, Ubuntu and macOS.
# It always exits 0 within a second, so that it never fails or stalls the agent.
my ($path, $spool, $launch) = @ENV{qw(BACKLINE_HOOK_SOCKET BACKLINE_HOOK_SPOOL BACKLINE_LAUNCH)};
exit 0 unless $launch;
binmode STDIN;
my $payload = do { local $/; <STDIN> };
my $name = time . "-$$-" . int rand 1e9;

my ($refusal, $if_unanswered);
if (open my $rules, '<:raw', "$spool/../rules") {
    # The payload's own text fields. A tool's input may have fields of the same names.
    my (%field, $depth);
    (my $bare = $payload) =~ s/\\.//gs;
    while ($bare =~ /([{}])|"([^"]*)"(?:\s*:\s*"([^"]*)")?/g) {
        if ($1) { $depth += $1 eq '{' ? 1 : -1 }
        elsif ($depth == 1 and defined $3) { $field{$2} = $3 }
    }
    my %unlocked;
    if (open my $words, '<:raw', "$spool/../unlocked") { chomp, $unlocked{$_} = 1 for <$words> }
    for (<$rules>) {
        chomp;
        my ($event, $tools, $word, $answer) = split /\t/;
        next if $event ne $field{hook_event_name};
        if ($tools) { $refusal ||= $answer if $field{tool_name} =~ $tools and not $unlocked{$word} }
        elsif (not exists $field{agent_id}) { unlink "$spool/../unlocked"; $if_unanswered = $answer }
    }
}

$SIG{PIPE} = 'IGNORE';
$SIG{ALRM} = sub { die };
alarm 1;
my ($taken, $printed);
binmode STDOUT;
$printed = print STDOUT $refusal if $refusal;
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
    not $printed and length $answer and $printed = print STDOUT $answer and close STDOUT and print "printed\n";
};
alarm 0;
print STDOUT $if_unanswered unless $printed;
exit 0 if $taken;

umask 077;
if (open my $file, '>:raw', "$spool/.$name") {
    print $file $payload;
    close $file and rename "$spool/.$name", "$spool/$name";
}
exit 0;
