from psistar.app.cli import main

main()
