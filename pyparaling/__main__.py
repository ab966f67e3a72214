from pyparaling.cli import main

main()
