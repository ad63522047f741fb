from bayescoin.cli.options import run

run()
