from zicato.cli import main

main()
