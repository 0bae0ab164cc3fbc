from meritnet.cli.main import main

main()
