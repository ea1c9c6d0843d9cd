from showharness.cli.main import main

main()
