import sys

from kneeml.pipeline.__main__ import main

if __name__ == "__main__":
    main("index", *sys.argv[1:])
