from adogp.cli.main import main

main()
