from bayescoin.cli import run

run()
