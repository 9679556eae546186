"""`surefoot compare`: Surefoot against stock, on a program's own calls.

`command` starts the program. In each of its processes `observer` counts the calls, and has `trial`
try the first of each kind, which `verdict` judges. They leave `records` in a folder, from which
`table` prints. So a process that is killed still has its report, and ranks do not print over each
other.
"""
