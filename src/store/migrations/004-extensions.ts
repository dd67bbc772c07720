export const extensions = ``;
