import { render } from "preact";
import { App } from "./app.js";
import { AuthProvider, takeTokenFromUrl } from "./auth.js";
import { applyTheme, loadTheme } from "./nav-bar.js";

const linkedToken = takeTokenFromUrl();
applyTheme(loadTheme());
render(
  <AuthProvider linkedToken={linkedToken}>
    <App />
  </AuthProvider>,
  document.getElementById("page") ?? document.body,
);
