from raydoctor.cli.app import main

main()
