from imagerecords.cli import start

start()
