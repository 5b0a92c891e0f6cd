from polyak_exp.cli import main

main()
