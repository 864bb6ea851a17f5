#!/bin/bash
# burn.sh CPU_SECONDS [SLEEP_SECONDS]: use that much CPU however busy the machine is, then sleep.
while read -ra stat </proc/$$/stat && ((stat[13] + stat[14] < $1 * 100)); do
  for ((i = 0; i < 2000; i++)); do :; done
done
sleep "${2:-600}"
