from arbor_cli.main import main

main()
