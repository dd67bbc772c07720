// Reduces a page to what a reader sees. Unclosed tags make that quadratic.
import { convert } from "html-to-text";
import { LIMITS } from "../../domain/limits.js";
import { shorten } from "../../domain/text.js";
import type { Job } from "./job.js";

export const htmlJob: Job<{ html: string; url: string }, string> = {
  name: "html",
  run({ html, url }) {
    const pathRewrite = (href: string) => (URL.canParse(href, url) ? new URL(href, url).href : href);
    const text = convert(html, {
      wordwrap: false,
      limits: { maxDepth: LIMITS.webFetch.htmlDepth },
      selectors: [
        { selector: "a", options: { pathRewrite, hideLinkHrefIfSameAsText: true } },
        { selector: "tr", format: "block", options: { leadingLineBreaks: 1, trailingLineBreaks: 1 } },
        ...["td", "th"].map((selector) => ({
          selector,
          format: "inlineSurround",
          options: { prefix: " | ", suffix: "" },
        })),
        ...["h1", "h2", "h3", "h4", "h5", "h6"].map((selector) => ({ selector, options: { uppercase: false } })),
        ...["img", "nav", "noscript", "svg", "template", "[hidden]"].map((selector) => ({ selector, format: "skip" })),
      ],
    });
    // Indentation and full addresses can make the text far longer than the page.
    return shorten(text, 2 * LIMITS.webFetch.bodyBytes);
  },
};
