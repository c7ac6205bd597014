# Nothing in the folder can cure this.
