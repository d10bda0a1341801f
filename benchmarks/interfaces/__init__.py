"""Every feature through each interface that offers it. A journey yields a name after each step."""
