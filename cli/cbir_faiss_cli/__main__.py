from cbir_faiss_cli.app import main

main()
