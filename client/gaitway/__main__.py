from gaitway.cli.main import main

main()
