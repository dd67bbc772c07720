import { render } from "preact";
import { App } from "./app.js";
import { applyTheme, loadTheme } from "./nav-bar.js";
import { AuthProvider, findCredentials } from "./sign-in/auth.js";

applyTheme(loadTheme());
render(
  <AuthProvider initial={await findCredentials()}>
    <App />
  </AuthProvider>,
  document.getElementById("page") ?? document.body,
);
