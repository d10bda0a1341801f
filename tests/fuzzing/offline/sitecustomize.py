"""On the path of a server, this lets it listen, and neither look up nor contact any host."""

import socket
import sys

LOOK_UPS = {"socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"}
OWN = {"127.0.0.1", "0.0.0.0"}  # Where it listens, and the default that waitress parses.


def refuse(event, arguments):
    if event in LOOK_UPS and arguments[0] not in OWN:
        raise socket.gaierror(socket.EAI_NONAME, "This process is offline.")
    if event == "socket.connect" and arguments[0].family != socket.AF_UNIX:
        raise ConnectionRefusedError("This process is offline.")


sys.addaudithook(refuse)
