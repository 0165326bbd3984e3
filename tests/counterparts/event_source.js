// Follows the stream at a URL as a browser does, and prints each thing that happens as JSON.

import { EventSource } from "undici";

const source = new EventSource(process.argv[2]);
source.onmessage = ({ data }) => console.log(data);
source.onerror = () => console.log(source.readyState === EventSource.CLOSED ? '"closed"' : '"reconnecting"');
// This keeps the program running between connections, and ends it with the test.
process.stdin.resume().on("end", () => process.exit());
