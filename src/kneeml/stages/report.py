import sys

from kneeml.pipeline.__main__ import main

if __name__ == "__main__":
    main("report", *sys.argv[1:])
