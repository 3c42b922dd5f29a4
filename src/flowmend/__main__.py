from flowmend.cli import main

main()
