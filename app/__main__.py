from askloop.cli import main

main()
