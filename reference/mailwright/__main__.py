from mailwright._cli import main

main()
