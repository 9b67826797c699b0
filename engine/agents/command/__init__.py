"""The `command` agent: any program that reads lines on stdin and writes as many on stdout.

`process` runs the program. The other modules ensure that stored translations are reused only while the program is
unchanged: `fingerprint` hashes what is known before it runs, `tracing` and `input_checker` record the files that each
call reads, and `input_tracker` and `reuse` compare both when a run is started or resumed.
"""
