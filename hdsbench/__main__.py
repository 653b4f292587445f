from hdsbench.cli import main

main()
