#!/usr/bin/perl
# load.pl CPU_SECONDS MIB SLEEP_SECONDS: each task holds MIB × (its rank + 1), burns, then sleeps.
my ($cpu, $mib, $sleep) = @ARGV;
my $held = "x";
$held x= $mib * (($ENV{SLURM_PROCID} // 0) + 1) << 20;
while (1) {
  my ($user, $system) = times;
  last if $user + $system >= $cpu;
  for (1 .. 50000) {}
}
sleep $sleep;
