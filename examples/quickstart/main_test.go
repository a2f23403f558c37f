package main

func Example() {
	main()
	// Output:
	// 192.0.2.10/31
	// 192.0.2.10/32
}
