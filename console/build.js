// Makes dist/, which the server embeds, or the folder that it is given.

import { readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const outdir = process.argv[2] ?? "dist";

await build({
  entryPoints: ["src/main.tsx", "src/main.css", "src/index.html", "src/icon.svg"],
  outdir,
  bundle: true,
  minify: true,
  target: "es2022",
  // Leaflet's own markers are not used.
  loader: { ".html": "copy", ".svg": "copy", ".png": "empty" },
});

const notices = ["leaflet/LICENSE", "preact/LICENSE", "h3-js/NOTICE", "h3-js/LICENSE"].map(
  (path) => `==== ${path} ====\n\n${readFileSync(`node_modules/${path}`, "utf8")}`,
);
writeFileSync(`${outdir}/licences.txt`, notices.join("\n\n"));
