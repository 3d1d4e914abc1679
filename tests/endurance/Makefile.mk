# Long runs of real jobs. tests/endurance/run starts them; only their verdicts are tested here.
TESTS += tests/endurance/test_verdicts

EXTRA_DIST += \
	tests/endurance/flat.awk tests/endurance/ours.awk tests/endurance/plan.sh tests/endurance/run \
	tests/endurance/test_verdicts tests/endurance/valgrind_suppressions
