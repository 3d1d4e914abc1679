#!/usr/bin/env perl
# Generates ./configure in a git checkout. A release tarball already has it.
use strict;
use warnings;
use File::Basename qw(dirname);

chdir dirname(__FILE__) or die "autogen.pl: cannot enter the source folder: $!\n";

my %package_of = (autoreconf => 'autoconf', automake => 'automake', libtoolize => 'libtool',
                  'pkg-config' => 'pkg-config');
my @missing = grep { my $tool = $_; !grep { -x "$_/$tool" } split /:/, $ENV{PATH} }
              sort keys %package_of;
die "autogen.pl: cannot find @missing. Install these packages: @package_of{@missing}\n" if @missing;

system('autoreconf', '--install', '--warnings=all') == 0 or die "autogen.pl: autoreconf failed\n";
print "Now run ./configure && make install\n";
