from nsray.cli.app import main

main()
