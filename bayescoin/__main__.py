from bayescoin.cli import main

main()
