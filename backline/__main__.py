from backline.main import main

main()
