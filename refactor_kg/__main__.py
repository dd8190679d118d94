from refactor_kg.cli import main

main()
