import { bundle } from "./bundle.mjs";

/** The page, with its styles and fonts, as dist/web. */
export const web = {
  name: "web",
  inputs: ["src/web", "src/client", "src/api", "src/domain"],
  run: (root) =>
    bundle(root, {
      entryPoints: [
        { in: "src/web/main.tsx", out: "web/page" },
        { in: "src/web/styles/index.css", out: "web/style" },
        { in: "src/web/extensions/frame/main.ts", out: "web/panel-frame" },
        { in: "src/web/extensions/frame/frame.css", out: "web/panel-frame" },
        { in: "src/web/index.html", out: "web/index" },
        { in: "src/web/icon.svg", out: "web/icon" },
      ],
      assetNames: "web/[name]",
      loader: { ".html": "copy", ".svg": "copy", ".woff2": "file" },
      platform: "browser",
      target: "es2023",
      minify: true,
    }),
};
